"""The HTTP API. Every route is async, so that only the event loop's thread touches the library."""

import sqlite3
from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from mcp.server.transport_security import RequestBodyLimitMiddleware, TransportSecuritySettings
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from skillos.conversations import first_mistake
from skillos.errors import InputError
from skillos.serve.conversation import Count, Report
from skillos.serve.guard import Guard
from skillos.serve.journal import Change
from skillos.serve.library import Conflict, Listed, Missing
from skillos.serve.mcp_tools import mcp_server
from skillos.serve.service import QueueFull, Recall, Receipt, Service, SkillText, TooLarge

STATUS = {Missing: 404, Conflict: 409, TooLarge: 413, QueueFull: 429}

router = APIRouter()


async def _service(request: Request) -> Service:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: str
    k: Count | None = Field(None, description="The most skills to return. Default: retrieval.k.")
    max_tokens: NonNegativeInt | None = Field(None, description="Default and ceiling: max_recall_tokens.")


class EditSummary(BaseModel):
    number: int | None
    tool: str
    name: str | None
    ok: bool
    error: str | None

    @classmethod
    def of(cls, change: Change) -> "EditSummary":
        name = change.new_name or change.old_name
        return cls(number=change.number, tool=change.tool, name=name, ok=not change.error, error=change.error)


class Progress(BaseModel):
    id: str
    status: Literal["queued", "done", "failed"]
    success: bool | None = Field(description="The verdict that the curator was given.")
    edits: list[EditSummary] = Field(description="One for each call that the curator attempted.")
    error: str | None = Field(description="Why it failed, or what it is waiting for.")
    erased: bool


class Listing(BaseModel):
    skills: list[Listed]


class Health(BaseModel):
    curator: Literal["none", "ready", "outage"]
    skills: int
    queued: int


@router.post("/v1/recall")
async def recall(query: Query, service: Served) -> Recall:
    """The skills for a task."""
    return service.recall(query.task, query.k, query.max_tokens)


@router.post("/v1/episodes", status_code=202)
async def post_episode(report: Report, service: Served) -> Receipt:
    """Queue a conversation for the curator. An id that is already known changes nothing."""
    return service.accept(report)


@router.get("/v1/episodes/{id:path}")
async def get_episode(id: str, service: Served) -> Progress:
    """What has become of an episode."""
    posted = service.library.episode(id)
    edits = [EditSummary.of(change) for change in service.library.journal.changes_by(id)]
    return Progress(**vars(posted), edits=edits, erased=posted.report is None)


@router.delete("/v1/episodes/{id:path}", status_code=204)
async def erase_episode(id: str, service: Served) -> None:
    """Erase a conversation from the journal. The edits that came of it stay."""
    service.writer().library.erase(id)


@router.post("/v1/edits/{number}/revert")
async def revert_edit(number: int, service: Served) -> EditSummary:
    """Undo an edit, by a new one."""
    return EditSummary.of(service.writer().library.revert(number))


@router.get("/v1/skills")
async def list_skills(service: Served) -> Listing:
    """Every skill, with the episodes that were given it and how many of them succeeded."""
    return Listing(skills=service.library.listing())


@router.get("/v1/skills/{name}")
async def read_skill(name: str, service: Served) -> SkillText:
    return SkillText.of(service.library.skill(name))


@router.get("/healthz")
async def health(service: Served) -> Health:
    """200 as long as recall works, also while the curator is out."""
    library, curation = service.library, service.curation
    return Health(
        curator="none" if not curation else "outage" if curation.waiting else "ready",
        skills=len(library.folder.repo),
        queued=library.journal.count("queued"),
    )


@router.get("/metrics", response_class=Response)
async def metrics(service: Served) -> Response:
    """In Prometheus's text format."""
    return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)


def make_app(service: Service, token: str) -> FastAPI:
    mcp = mcp_server(service)
    mcp_app = mcp.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=service.config.max_body_bytes,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # Guard does it
    )
    app = FastAPI(
        title="SkillOS",
        version=version("skillos"),
        redoc_url=None,
        lifespan=lambda _: mcp.session_manager.run(),
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],  # so that the docs ask for it
        exception_handlers={InputError: _refused, RequestValidationError: _malformed, sqlite3.Error: _unwell},
    )
    app.state.service = service
    app.include_router(router)
    app.router.routes += mcp_app.routes
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=service.config.max_body_bytes)
    app.add_middleware(Guard, token=token)
    return app


async def _refused(_: Request, error: InputError) -> Response:
    headers = {"Retry-After": "5"} if isinstance(error, QueueFull) else None
    return JSONResponse({"detail": str(error)}, STATUS.get(type(error), 422), headers)


async def _unwell(_: Request, error: sqlite3.Error) -> Response:
    return JSONResponse({"detail": f"cannot use the journal: {error}"}, 503)


async def _malformed(_: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        return JSONResponse({"detail": "send JSON, with 'Content-Type: application/json'"}, 415)
    return JSONResponse({"detail": first_mistake(error.errors())}, 422)
