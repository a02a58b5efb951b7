"""Search a point in time, and page through it."""

from collections.abc import Iterator
from dataclasses import dataclass

from seg_assets.core.errors import LoadError
from seg_assets.sources.search.client import Json, SearchClient

KEEP_ALIVE = "10m"
SEQUENCE = "_seq_no"
_POSITION = "_shard_doc"


@dataclass
class PointInTime:
    """The server's frozen view of some indexes, which every request of a run searches."""

    id: str
    """The latest id that the server gave for it."""
    page_size: int
    sequenced: bool = True
    """Whether every index keeps sequence numbers. Elasticsearch's time-series indexes may not."""

    def search(self, client: SearchClient, body: Json) -> Json:
        pit = {"id": self.id, "keep_alive": KEEP_ALIVE}
        answer = client.request(
            "POST",
            "/_search?allow_partial_search_results=false",
            {"size": 0, "track_total_hits": False, **body, "pit": pit},
        )
        self.id = answer.get("pit_id") or self.id
        return answer

    def touch(self, client: SearchClient) -> None:
        """Keep the point in time alive, or raise if it has expired."""
        self.search(client, {"size": 1, "_source": False})

    def check_sequenced(self, client: SearchClient, indexes: Json) -> None:
        """Find out whether the indexes keep sequence numbers, and set `sequenced`.

        The settings do not always tell: the default of an index's mode depends on the version that
        made it.
        """
        settings = [index["settings"]["index"] for index in indexes.values()]
        if any(index.get("disable_sequence_numbers") in ("true", True) for index in settings):
            self.sequenced = False
        elif any(index.get("mode", "standard") != "standard" for index in settings):
            try:
                self.search(client, {"query": {"range": {SEQUENCE: {"gte": 0}}}, "size": 1})
            except LoadError as error:
                if "disable_sequence_numbers" not in str(error):
                    raise
                self.sequenced = False

    def pages(self, client: SearchClient, query: Json, options: Json) -> Iterator[list[Json]]:
        """Every hit once, by sequence number. Hits with the same number come in the same page.

        Each shard counts for itself, and older servers have no cheap way to break the ties.
        Without sequence numbers, hits come by their position in the point in time.
        """
        order = SEQUENCE if self.sequenced else _POSITION
        body = {"query": query, "size": self.page_size, "sort": [order], **options}
        while len(hits := self.search(client, body)["hits"]["hits"]) == self.page_size:
            last = hits[-1]["sort"][0]
            if not (hits := [hit for hit in hits if hit["sort"][0] != last]):
                raise LoadError(
                    f"the indexes have {self.page_size:,} shards or more, which one page cannot "
                    "cover. Name fewer indexes in `table`."
                )
            body["search_after"] = hits[-1]["sort"]
            yield hits
        if hits:
            yield hits
