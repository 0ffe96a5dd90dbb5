"""The routes. Each passes its options to the run, and sends the rows as JSON."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.server import schema
from jaxkg.server.guards import Guard
from jaxkg.server.served import Served
from jaxkg.server.switching import Switch

_EXPLORER = Path(__file__).with_name("explorer")
Triples = Annotated[schema.Triples, Body()]


def new_app(switch: Switch, token: str | None) -> FastAPI:
    app = FastAPI(
        title="jaxkg",
        version=metadata.version("jaxkg"),
        summary="The answers of one run. Options and rows are those of the commands.",
        docs_url=None,  # These two pages load their scripts from elsewhere.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        responses={code: {"model": schema.Refusal} for code in ("4XX", 503)},
        exception_handlers={JaxkgError: _refused, RequestValidationError: _invalid},
    )
    app.add_middleware(Guard, token=token)

    async def rows(ask: Callable[[Served], Future]) -> Response:
        served = switch.current
        # Shielded, since other requests may be waiting for the same list.
        found = await asyncio.shield(asyncio.wrap_future(ask(served)))
        return JSONResponse(found, headers={"Jaxkg-Run": served.id})

    @app.get("/api/predict", response_model=list[schema.Answer])
    async def predict(options: Annotated[schema.Predict, Query()]) -> Response:
        """Completes two of head, relation and tail; with fewer, finds missing facts."""
        return await rows(lambda served: served.predict(options))

    @app.post("/api/predict", response_model=list[schema.Answer])
    async def predict_many(
        queries: Triples, options: Annotated[schema.PredictMany, Query()]
    ) -> Response:
        """Answers a list of `[head, relation, tail]`, each with "?" in one place."""
        return await rows(lambda served: served.predict_many(queries, options))

    @app.post("/api/score", response_model=list[schema.Answer])
    async def score(
        triples: Triples, options: Annotated[schema.Score, Query()]
    ) -> Response:
        """Scores a list of `[head, relation, tail]`, in order."""
        return await rows(lambda served: served.score(triples, options))

    @app.get("/api/similar", response_model=list[schema.Entity])
    async def similar(options: Annotated[schema.Similar, Query()]) -> Response:
        """The entities most like an entity or a phrase; with neither, duplicates."""
        if options.entity is None and options.text is None:
            return await rows(lambda s: s.listed("similar", options.given()))
        return await rows(lambda s: s.ask(s.run.similar, **options.given()))

    @app.get("/api/audit", response_model=list[schema.Suspect])
    async def audit(options: Annotated[schema.OfRelation, Query()]) -> Response:
        """The known facts that are likeliest to be wrong."""
        return await rows(lambda s: s.listed("audit", options.given()))

    @app.get("/api/rules", response_model=list[schema.Rule])
    async def rules(options: Annotated[schema.OfRelation, Query()]) -> Response:
        """The surest rules that the reasoner found."""
        return await rows(lambda s: s.ask(s.run.rules, **options.given()))

    @app.get("/api/reasons", response_model=list[schema.Reason])
    async def reasons(triple: Annotated[schema.OfTriple, Query()]) -> Response:
        """The evidence for one triple, each piece with the facts that ground it."""
        return await rows(lambda served: served.reasons(triple))

    @app.get("/api/classify", response_model=list[schema.Entity])
    async def classify(options: Annotated[schema.OfEntity, Query()]) -> Response:
        """For a classifier: an entity's classes, the likeliest first."""
        return await rows(lambda s: s.ask(s.run.classify, options.entity))

    @app.get("/api/entities", response_model=list[schema.Entity])
    async def entities(options: Annotated[schema.Search, Query()]) -> Response:
        """Finds entities by words of their name or label."""
        asked = options.q, options.top
        return await rows(lambda s: s.browse(s.directory.search, *asked))

    @app.get("/api/entity", response_model=list[schema.Entity])
    async def entity(options: Annotated[schema.OfEntity, Query()]) -> Response:
        """One row: an entity's label, name, type, description and number of facts."""
        return await rows(lambda s: s.browse(s.directory.entity, options.entity))

    @app.get("/api/facts", response_model=list[schema.Fact])
    async def facts(options: Annotated[schema.Facts, Query()]) -> Response:
        """An entity's known facts."""
        asked = options.entity, options.top, options.skip
        return await rows(lambda s: s.browse(s.directory.facts, *asked))

    @app.get("/api/relations", response_model=list[schema.Relation])
    async def relations() -> Response:
        """Every relation, with its number of facts."""
        return await rows(lambda s: s.browse(s.directory.relations))

    @app.get("/api/run")
    async def run() -> schema.About:
        """The run in service: its size, its metrics, and what probabilities assume."""
        return switch.current.about

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Nothing answers until the run is warm, so this always says "ready"."""
        return {"status": "ready", "run": switch.current.id}

    @app.get("/", include_in_schema=False)
    async def explorer() -> Response:
        return FileResponse(_EXPLORER / "index.html")

    app.mount("/explorer", StaticFiles(directory=_EXPLORER))
    return app


async def _refused(request: Request, error: Any) -> Response:
    status = 503 if isinstance(error, TemporaryError) else 400
    return JSONResponse({"detail": str(error)}, status)


async def _invalid(request: Request, error: Any) -> Response:
    """The first fault as a sentence. FastAPI's own list would repeat the input."""
    fault = error.errors()[0]
    part, *place = fault["loc"]
    if fault["type"] == "extra_forbidden":
        detail = f"There is no option {place[0][:100]!r} here. See /openapi.json."
    elif part == "query":
        detail = f"{place[0]}: {fault['msg']}."
    else:
        is_row = place and fault["type"] != "json_invalid"
        detail = (
            f"{f'Row {place[0] + 1}' if is_row else 'The body'}: {fault['msg']}. Send "
            "a JSON list of [head, relation, tail]."
        )
    return JSONResponse({"detail": detail}, 422)
