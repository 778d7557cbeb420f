"""Time the offline index on synthetic records.

    python perf/index_speed.py FOLDER [--records N]

Words follow Zipf's law over 500,000 forms. The 60 commonest stand for words such as "the", and a
fifth of each record comes from one of 5,000 topics, so that words go together as real ones do.
A long query is 8 to 20 words of one record and two words from anywhere. The hard ones use only the
5,000 commonest forms, each of which thousands of records hold. A short one names no one record.
"""

import argparse
import asyncio
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from gaze.core.config import SearchConfig
from gaze.literature import Literature

FORMS, TOPICS, WORDS, TITLE, QUERIES, BATCH = 500_000, 5_000, 200, 12, 300, 1000
BUILD = "import sys; from gaze.literature.indexing import build_index as b; b(sys.argv[1:2], sys.argv[2])"  # noqa: E501


def form(rank):
    syllables = []
    while rank or len(syllables) < 2:
        rank, digit = divmod(rank, 70)
        syllables.append("bdfghjkmnprtvz"[digit // 5] + "aeiou"[digit % 5])
    return "".join(syllables) + "x"


def write_corpus(path, records):
    """Write the records, and return queries, each with the id of the record that it came from."""
    random = np.random.default_rng(0)
    forms = np.array([form(rank) for rank in range(FORMS)], dtype=object)
    shares = np.cumsum(1 / (np.arange(FORMS) + 2.7))

    def draw(*shape):
        return np.searchsorted(shares, random.random(shape) * shares[-1])

    topics, queries = draw(TOPICS, 100), []
    with path.open("w") as file:
        for start in range(0, records, BATCH):
            ranks = draw(BATCH, WORDS)
            topic = random.integers(TOPICS, size=(BATCH, 1))
            ranks[:, ::5] = topics[topic, random.integers(100, size=(BATCH, WORDS // 5))]
            for number, words in enumerate(forms[ranks].tolist(), start + 1):
                title, text = " ".join(words[:TITLE]), " ".join(words[TITLE:])
                file.write(json.dumps({"id": number, "title": title, "text": text}) + "\n")
            for row in random.integers(BATCH, size=-(-QUERIES * BATCH // records)):
                own = random.choice(ranks[row], random.integers(8, 21), replace=False)
                telling = ranks[row][(ranks[row] >= 60) & (ranks[row] < 5000)]
                common = random.choice(telling, random.integers(8, 21), replace=False)
                texts = (" ".join(forms[[*each, *draw(2)]]) for each in (own, common, common[:1]))
                queries.append((str(start + row + 1), *texts))
    return [queries[at] for at in random.choice(len(queries), QUERIES, replace=False)]


async def time_queries(index, queries):
    literature = Literature(SearchConfig(index=index))
    for at, kind in enumerate(("long", "long and hard", "short"), 1):
        times, found = [], 0
        for query in queries:
            start = time.perf_counter()
            findings = await literature.search_articles(query[at])
            times.append(1000 * (time.perf_counter() - start))
            found += query[0] in [hit.id for hit in findings.hits]
        median, slow = np.percentile(times, [50, 95])
        recall = "" if kind == "short" else f", own record in the top 5: {found} of {len(queries)}"
        print(f"{kind}: median {median:.0f} ms, 95th percentile {slow:.0f} ms{recall}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpus and the index; kept for reruns")
    parser.add_argument("--records", type=int, default=1_000_000, help="a multiple of 1,000")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    corpus, index, queries = (
        options.folder / f"{options.records}.{suffix}" for suffix in ("jsonl", "sqlite", "json")
    )
    if not index.exists():
        queries.write_text(json.dumps(write_corpus(corpus, options.records)))
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", BUILD, corpus, index], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        print(
            f"{options.records:,} records: built in {time.perf_counter() - start:.0f} s, "
            f"{index.stat().st_size / 1e6:,.0f} MB on disk, "
            f"peak memory {peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB"
        )
    asyncio.run(time_queries(index, json.loads(queries.read_text())))


if __name__ == "__main__":
    main()
