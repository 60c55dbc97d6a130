"""Routes for the static files of the web console."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

_CONSOLE_DIRECTORY = Path(__file__).parents[2] / "console"
_STATIC_FILES = StaticFiles(directory=_CONSOLE_DIRECTORY)


@cache
def _build_content_security_policy() -> str:
    """Allow the console's own files, and the one script that must be inline: the import map."""
    index_html = (_CONSOLE_DIRECTORY / "index.html").read_text("utf-8")
    [import_map] = re.findall(r'<script type="importmap">(.*?)</script>', index_html, re.DOTALL)
    digest = b64encode(sha256(import_map.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )


@router.get("/")
async def get_index_page(request: Request) -> Response:
    return await get_static_file(request, "index.html")


@router.get("/console/{path:path}")
async def get_static_file(request: Request, path: str) -> Response:
    response = await _STATIC_FILES.get_response(path, request.scope)
    response.headers["Content-Security-Policy"] = _build_content_security_policy()
    response.headers["Cache-Control"] = "no-cache"  # an upgrade must not mix old and new modules
    return response
