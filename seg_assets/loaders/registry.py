"""The loader of each kind of table.

Each is imported on first use, so that a run loads only the libraries that its tables need.
"""

from seg_assets.core import table_kinds
from seg_assets.core.quoting import hiding_values
from seg_assets.pipeline.column_rules import rules_of
from seg_assets.pipeline.contracts import Loader, TableContext


def loader_for(context: TableContext) -> Loader:
    context.project.check_variables(context.name)
    rules = rules_of(context.project, context.name)
    context.resources.enter_context(hiding_values(rules.hides_values))
    match kind := context.project.kind(context.name):
        case table_kinds.DATABASE:
            from seg_assets.loaders.database.loader import DatabaseLoader

            return DatabaseLoader(context)
        case table_kinds.FILES:
            from seg_assets.loaders.files.loader import FilesLoader

            return FilesLoader(context)
        case table_kinds.FEEDS:
            from seg_assets.loaders.feeds.loader import FeedLoader

            return FeedLoader(context)
        case table_kinds.KAFKA:
            from seg_assets.loaders.kafka.loader import KafkaLoader

            return KafkaLoader(context)
        case table_kinds.TRANSFORMS:
            from seg_assets.loaders.transforms.loader import TransformLoader

            return TransformLoader(context)
        case table_kinds.HISTORIES:
            from seg_assets.loaders.history.loader import HistoryLoader

            return HistoryLoader(context)
    raise LookupError(f"the kind {kind.name} has no loader")
