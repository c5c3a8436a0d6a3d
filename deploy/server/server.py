"""An image classifier behind HTTP."""

import argparse
import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request
from pydantic import BaseModel
from runtime.errors import EdgeCNNError, ImageError
from runtime.predictor import Predictor
from runtime.result import THRESHOLD
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

UPLOAD_SECONDS = 30
BINARY = {"type": "string", "format": "binary"}
UPLOAD = {
    "multipart/form-data": {"schema": {"type": "object", "properties": {"file": BINARY}}},
    "application/octet-stream": {"schema": BINARY},
}
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "Not a readable image"},
    408: {"description": "The upload took too long"},
    413: {"description": "The body is over the limit"},
    503: {"description": "Too many requests are waiting"},
}


class Guess(BaseModel):
    label: str
    probability: float


class Answer(Guess):
    index: int
    top: list[Guess]
    labels: list[str] | None = None  # from a multi-label model: all that reach the threshold
    known: bool | None = (
        None  # false if it seems to show none of the classes, where the file can tell
    )


async def read_image(request: Request, max_bytes: int) -> bytes:
    """The body, or the one file in a form. Never holds more than `max_bytes`."""
    too_large = HTTPException(413, f"the body may have {max_bytes:,} bytes at most")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large

    async def limited() -> Any:
        count = 0
        async for chunk in request.stream():
            count += len(chunk)
            if count > max_bytes:
                raise too_large
            yield chunk

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return b"".join([chunk async for chunk in limited()])
    try:
        form = await MultiPartParser(request.headers, limited(), max_files=1, max_fields=8).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"bad form: {error}") from error
    try:
        for value in form.values():
            if isinstance(value, UploadFile):
                return await value.read()
        raise HTTPException(400, "the form has no file")
    finally:
        await form.close()


def create_app(predictor: Predictor, max_bytes: int, max_waiting: int) -> FastAPI:
    app = FastAPI(title="Image classifier")
    workers = ThreadPoolExecutor(2)  # one decodes while the other infers
    waiting = 0

    @app.post(
        "/predict",
        responses=REFUSALS,
        response_model_exclude_none=True,
        openapi_extra={"requestBody": {"required": True, "content": UPLOAD}},
    )
    async def predict(
        request: Request,
        top: Annotated[int, Query(ge=1, le=1000)] = 5,
        threshold: Annotated[float, Query(ge=0, le=1)] = THRESHOLD,
    ) -> Answer:
        """Classify one image, sent as the body or as a form's file."""
        nonlocal waiting
        if waiting >= max_waiting:
            raise HTTPException(503, "too many requests are waiting", {"Retry-After": "1"})
        waiting += 1
        try:
            image = await asyncio.wait_for(read_image(request, max_bytes), UPLOAD_SECONDS)
            result = await asyncio.wrap_future(workers.submit(predictor.predict, image))
        except ImageError as error:
            raise HTTPException(400, str(error)) from error
        except (asyncio.TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, "the upload did not finish") from error
        finally:
            waiting -= 1
        guesses = [Guess(**guess._asdict()) for guess in result.top(top)]
        labels = result.labels(threshold) if predictor.card.is_multi_label else None
        best = guesses[0].model_dump()
        return Answer(**best, index=result.index, top=guesses, labels=labels, known=result.known)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The server is up, and its model passed the self-test at start."""
        return {"status": "ok", "waiting": waiting}

    @app.get("/metadata")
    async def metadata() -> dict[str, Any]:
        """The model's card, and the provider that runs it."""
        return {**asdict(predictor.card), "provider": predictor.provider}

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--provider", choices=["cpu", "cuda", "openvino"], default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--bit-depth", type=int, help="of 16-bit pictures that do not say")
    parser.add_argument("--max-bytes", type=int, default=32_000_000, help="of a request's body")
    parser.add_argument("--max-waiting", type=int, default=64, help="requests in progress")
    parser.add_argument("--self-test", action="store_true", help="check the model, then exit")
    args = parser.parse_args()
    try:
        model = Path(__file__).with_name("model.onnx")
        predictor = Predictor(model, args.provider, args.threads, bit_depth=args.bit_depth)
        check = predictor.self_check()
    except EdgeCNNError as error:
        parser.exit(2, f"error: {error}\n")
    if args.self_test or not check.passed:
        print(check)
        sys.exit(0 if check.passed else 1)
    app = create_app(predictor, args.max_bytes, args.max_waiting)
    uvicorn.run(app, host=args.host, port=args.port, access_log=False, timeout_graceful_shutdown=60)


if __name__ == "__main__":
    main()
