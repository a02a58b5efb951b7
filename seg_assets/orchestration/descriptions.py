"""The descriptions of assets: a table's settings in plain words."""

from seg_assets.config.project import Project
from seg_assets.config.schedules import schedule_of
from seg_assets.core.secrets import redact
from seg_assets.core.settings import code
from seg_assets.modes.perimeter import DatePerimeter


def of_segments(project: Project, name: str) -> str:
    """The description of the asset `X_segments`."""
    source = project.tables[name].source
    return redact(
        f"{_capital(source.in_words())}, {_segmentation(project, name)}.\n\n"
        "Materialising a partition reads it from the source, and the merge then follows by itself."
    )


def of_table(project: Project, name: str) -> str:
    """The description of `X`. The user's text comes first, since the graph shows one line."""
    settings = project.names[name]
    if name in project.transforms:
        inputs = ", ".join(code(table) for table in project.upstream(name))
        facts = [f"SQL on {inputs}, kept up to date with it." if inputs else "The result of SQL."]
    else:
        in_segments = "in segments, " if project.tables[name].segmentation.active else ""
        facts = [
            f"{_capital(project.tables[name].source.in_words())}, as one Delta table.",
            f"It is loaded {in_segments}{_segmentation(project, name)}.",
            f"Materialising it reads what is missing or changed{_perimeter(project, name)}.",
            # Before a first load, Dagster warns that this "may fail".
            "Its segments need not be materialised first.",
        ]
    if schedule := schedule_of(project, name):
        facts.append(f"It runs on the schedule {code(schedule)}, {project.timezone.key}.")
    elif settings.schedule:
        facts.append(f"It has no schedule, since {code(settings.schedule)} has no value.")
    if settings.destination:
        connection, table = project.destination(name)
        facts.append(f"It is also merged into {code(table)} in {code(connection)}.")
    if history := project.history_of(name):
        facts.append(f"Each version of its rows is kept in {code(history)}.")
    return "\n\n".join(filter(None, (settings.description, redact(" ".join(facts)))))


def of_history(project: Project, name: str) -> str:
    """The description of the asset `X_history`."""
    table = code(project.histories[name].table)
    return (
        f"Every version of each row of {table}, from `_valid_from` until `_valid_to`.\n\n"
        f"It is materialised with {table}, and never built anew."
    )


def _segmentation(project: Project, name: str) -> str:
    mode = project.tables[name].segmentation
    words = mode.in_words() if mode.active else "as one segment"
    has_accounts = mode.type != "accounts" and project.connection(name).accounts
    return f"{words}, for each account" if has_accounts else words


def _perimeter(project: Project, name: str) -> str:
    match perimeter := project.tables[name].perimeter:
        case None:
            return ""
        case DatePerimeter(days=days) if days:
            return f", from {_ago(days.min)} through {_ago(days.max)}"
        case DatePerimeter(dateMin=first, dateMax=last):
            return f", from {first or 'the start'} through {last or 'today'}"
    return f", for some values of {code(perimeter.column)}"


def _ago(days: int) -> str:
    near = {-1: "tomorrow", 0: "today", 1: "yesterday"}
    return near.get(days) or (f"{days} days ago" if days > 0 else f"{-days} days ahead")


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
