"""A loopback stand-in for NCBI and Open-i, and made-up replies in their documented shapes."""

import inspect
import io
import json
import time
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web
from PIL import Image
from support import blob, serve

from gaze.core.config import SearchConfig
from gaze.literature import Literature
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.search import create_search_tools

KEY = "made-up-key"
HTML = b"<!DOCTYPE html><html><body><p>Down for maintenance<br></body></html>"


@dataclass
class Request:
    route: str
    query: dict
    time: float


class Services:
    """Each route has a reply: bytes, a status, a function of the query, or a list to go through."""

    def __init__(self):
        self.requests = []
        self.replies = {
            "esearch": made_up_ids(1),
            "efetch": lambda query: made_up_articles(*query["id"].split(",")),
            "search": made_up_figures(),
            "imgs": png(),
        }

    async def handle(self, http):
        route = "imgs" if "/imgs/" in http.path else http.path.split("/")[-1].split(".")[0]
        self.requests.append(Request(route, dict(http.query), time.monotonic()))
        reply = self.replies[route]
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        reply = reply(http.query) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, int):
            return web.Response(status=reply)
        return web.Response(body=reply) if isinstance(reply, bytes) else reply

    def asked(self, route):
        return [request.query for request in self.requests if request.route == route]

    def config(self, **settings):
        return SearchConfig(**{"rate_limit_delay_seconds": 0, "max_retries": 1} | settings)

    def literature(self, **settings):
        return Literature(self.config(**settings))


@contextmanager
def serving(monkeypatch):
    """Point both endpoints at one server. The key raises the rate limit, for speed."""
    services = Services()
    with serve(lambda request: services.handle(request["http"])) as server:
        services.url = server.url.removesuffix("/v1")
        monkeypatch.setenv("GAZE_NCBI_URL", f"{services.url}/eutils")
        monkeypatch.setenv("GAZE_OPENI_URL", f"{services.url}/api/search")
        monkeypatch.setenv("NCBI_API_KEY", KEY)
        yield services


async def call(literature, tool, **arguments):
    registry = ToolRegistry(None, create_search_tools(), 10, literature, literature)
    return await registry.execute(tool, **arguments)


def ids(findings):
    return [hit.id for hit in findings.hits]


def png(size=None):
    file = io.BytesIO()
    (Image.new("L", size) if size else Image.fromarray(blob())).save(file, "PNG")
    return file.getvalue()


def made_up_ids(*pmids):
    result = {"count": str(len(pmids)), "idlist": [str(pmid) for pmid in pmids]}
    return json.dumps({"esearchresult": result}).encode()


def made_up_articles(*pmids, text="An abstract.", date="2020 Jun", more=""):
    articles = "".join(
        f"<PubmedArticle><MedlineCitation><PMID>{pmid}</PMID><Article><Journal><JournalIssue>"
        f"<PubDate><MedlineDate>{date}</MedlineDate></PubDate></JournalIssue></Journal>"
        f"<ArticleTitle>Paper {pmid}</ArticleTitle><Abstract><AbstractText>{text}</AbstractText>"
        "</Abstract></Article></MedlineCitation><PubmedData><ArticleIdList>"
        f'<ArticleId IdType="doi">10.1000/Made.{pmid}</ArticleId>'
        f'<ArticleId IdType="pmc">PMC90{pmid}</ArticleId>'
        "</ArticleIdList></PubmedData></PubmedArticle>"
        for pmid in pmids
    )
    return f"<PubmedArticleSet>{articles}{more}</PubmedArticleSet>".encode()


def made_up_figures(*numbers, **fields):
    items = [
        {
            "uid": f"PMC{number}",
            "title": f"Paper {number}",
            "image": {"id": "F1", "caption": f"Caption {number}"},
            "imgLarge": f"/imgs/512/fig{number}.png",
        }
        | fields
        for number in numbers
    ]
    return json.dumps({"total": len(items)} | ({"list": items} if items else {})).encode()
