"""The pages of slides, and the report."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, Response

from cpath_race.service.pages import page
from cpath_race.service.site import Here

router = APIRouter(include_in_schema=False)

_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"


@router.get("/")
def slides(site: Here) -> Response:
    return page(site, "slides.html", "Slides", uploads=site.models and site.settings.max_upload)


@router.get("/slide")
def slide(site: Here) -> Response:
    return page(site, "slide.html", "Slides")


@router.get("/report")
def report(site: Here) -> Response:
    return page(site, "report.html", "Report")


@router.get("/report.html")
def report_file(site: Here) -> Response:
    if not (path := site.folder / "report.html").is_file():
        raise HTTPException(404, "This folder has no report.")
    return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})
