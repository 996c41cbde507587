-- PostgreSQL runs this once, on an empty volume. Workers run the app's own code, so their role
-- owns the ledger and nothing else.
\set password `cat /passwords/ledger/password`
CREATE ROLE stateward LOGIN PASSWORD :'password';
CREATE DATABASE stateward OWNER stateward;
CREATE DATABASE temporal_visibility;

\connect stateward
CREATE EXTENSION vector;
