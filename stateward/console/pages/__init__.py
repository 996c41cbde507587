"""The pages. No GET changes anything, so a link is always safe to open."""

from fastapi import APIRouter

from stateward.console.pages import letters, requests, runs, sign_in

router = APIRouter(include_in_schema=False)
for module in (sign_in, requests, letters, runs):
    router.include_router(module.router)
