"""Reading PubMed's XML, which efetch and the baseline files both give.

Paths are spelled out in full: references and translations nest elements of the same names.
"""

from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml import ElementTree as SafeTree

from gaze.literature.dates import earliest, read_date
from gaze.literature.hits import BadReplyError, Hit, pubmed_url
from gaze.literature.text import VOCABULARY, plain

_RETRACTED = "D016441"  # The MeSH id of the type "Retracted Publication".
_LINKS_TO_PAPERS = VOCABULARY["pubmed"]["links"]
_MATHML = "{http://www.w3.org/1998/Math/MathML}"


def elements(stream: IO[bytes], *roots: str) -> Iterator[Element]:
    """Yield each child of the root, and free it as soon as the next is read."""
    try:
        # Entities are declared before the root, so the slow, safe parser need only get that far.
        next(SafeTree.iterparse(stream, events=("start",)))
        stream.seek(0)
        events = ElementTree.iterparse(stream, events=("start", "end"))
        (_, root), depth = next(events), 0
        for event, element in events:
            depth += 1 if event == "start" else -1
            if depth == 0:
                if element.tag == "ERROR":
                    raise BadReplyError(f"it reports an error: {_text(element)}")
                if root.tag not in roots:
                    break
                yield element
                root.clear()
    except DefusedXmlException:
        raise BadReplyError("its XML declares entities, which are not expanded") from None
    except (ElementTree.ParseError, LookupError) as error:
        raise BadReplyError(f"its XML is broken: {error}") from None
    if root.tag not in roots:
        raise BadReplyError(f"it holds <{root.tag.rpartition('}')[2]}>, not <{roots[0]}>")


def read_records(stream: IO[bytes]) -> Iterator[Hit | str]:
    """Yield each record, and the PMID of each deletion, in the order given."""
    for element in elements(stream, "PubmedArticleSet", "PubmedBookArticleSet"):
        if element.tag in ("DeleteCitation", "DeleteDocument"):
            yield from map(_text, element.iterfind("PMID"))
        elif (citation := element.find("MedlineCitation")) is not None:
            yield _article(citation, element)
        elif (document := element.find("BookDocument")) is not None:
            yield _book(document)


def _article(citation: Element, record: Element) -> Hit:
    pmid, find = _pmid(citation), citation.find
    types = citation.findall("Article/PublicationTypeList/PublicationType")
    links = citation.findall("CommentsCorrectionsList/CommentsCorrections")
    ids = "PubmedData/ArticleIdList/ArticleId"
    aliases = [
        _text(link.find("PMID")) for link in links if link.get("RefType") in _LINKS_TO_PAPERS
    ]
    aliases.append(_text(record.find(f"{ids}[@IdType='pmc']")))
    return Hit(
        pmid,
        _text(find("Article/ArticleTitle")) or _text(find("Article/VernacularTitle")),
        _abstract(find("Article/Abstract")) or _abstract(find("OtherAbstract[@Language='eng']")),
        pubmed_url(pmid),
        retracted=any(each.get("UI") == _RETRACTED for each in types)
        or any(link.get("RefType") == "RetractionIn" for link in links),
        authors=_authors(find("Article/AuthorList")),
        journal=_text(find("Article/Journal/ISOAbbreviation"))
        or _text(find("Article/Journal/Title")),
        published=earliest(
            _date(find("Article/Journal/JournalIssue/PubDate")), _date(find("Article/ArticleDate"))
        ),
        types=tuple(map(_text, types)),
        doi=_text(record.find(f"{ids}[@IdType='doi']"))
        or _text(find("Article/ELocationID[@EIdType='doi']")),
        aliases=tuple(filter(None, aliases)),
    )


def _book(document: Element) -> Hit:
    pmid, find = _pmid(document), document.find
    # A chapter is rewritten in place, so its text is as new as its last revision.
    dates = (_date(find(path)) for path in ("DateRevised", "ContributionDate", "Book/PubDate"))
    return Hit(
        pmid,
        _text(find("ArticleTitle")) or _text(find("Book/BookTitle")),
        _abstract(find("Abstract")),
        pubmed_url(pmid),
        retracted=find(f"PublicationType[@UI='{_RETRACTED}']") is not None,
        authors=_authors(find("AuthorList")) or _authors(find("Book/AuthorList")),
        journal=_text(find("Book/BookTitle")),
        published=read_date(next(filter(None, dates), "")),
        types=tuple(map(_text, document.iterfind("PublicationType"))),
        doi=_text(find("ArticleIdList/ArticleId[@IdType='doi']")),
        aliases=tuple(map(_text, document.iterfind("ArticleIdList/ArticleId"))),
    )


def _pmid(record: Element) -> str:
    if not (pmid := _text(record.find("PMID"))).isdecimal():
        raise BadReplyError("a record has no PMID")
    return pmid


def _abstract(abstract: Element | None) -> str:
    sections = []
    for section in () if abstract is None else abstract.iterfind("AbstractText"):
        label, text = plain(section.get("Label", "")), _text(section)
        sections.append(f"{label}: {text}" if text and label not in ("", "UNLABELLED") else text)
    return " ".join(filter(None, sections))


def _authors(authors: Element | None) -> tuple[str, ...]:
    names = (
        _text(each.find("CollectiveName"))
        or f"{_text(each.find('LastName'))} {_text(each.find('Initials'))}".strip()
        for each in (() if authors is None else authors)
        if each.get("ValidYN") != "N"
    )
    return tuple(filter(None, names))


def _date(date: Element | None) -> str:
    return "" if date is None else " ".join(map(_text, date))


def _text(element: Element | None) -> str:
    if element is None:
        return ""
    for inner in element.iter() if len(element) else ():
        if inner.tag.startswith(_MATHML):  # White space in MathML is only layout.
            inner.text = (inner.text or "").strip()
            for child in inner:
                child.tail = None
        elif inner.tag == "sup" and (inner.text or " ")[0] in "0123456789-+\u2212":
            inner.text = f"^{inner.text}"  # Otherwise 10<sup>3</sup> would read as 103.
    return plain("".join(element.itertext()))
