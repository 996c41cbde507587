# One image for the workers, the console and the `stateward` command.
FROM python:3.11.14-slim-trixie

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 --create-home stateward \
    && install --directory --owner stateward \
        /keys/signing /keys/public /keys/encryption /passwords/admin /passwords/ledger

COPY pyproject.toml README.md /src/
COPY stateward /src/stateward
COPY deploy/app/requirements.txt /app/
RUN pip install "/src[notify,oidc,otel,postgres]" --requirement /app/requirements.txt

COPY --chown=stateward deploy/app /app
WORKDIR /app
USER 1000
CMD ["stateward", "--help"]
