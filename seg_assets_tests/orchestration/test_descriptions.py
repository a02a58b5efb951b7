from seg_assets.orchestration.descriptions import of_segments, of_table


def test_the_settings_are_told_in_words(sandbox):
    table = {
        "description": "Till receipts.",
        "source": {"connection": "api", "endpoint": "/a`![x](y)?key=secret&day={first_day}"},
        "segmentation": {"type": "workflow_dates", "start": "2026-01-01"},
        "perimeter": {"days": {"min": 7, "max": 1}},
        "schedule": "0 2 * * *",
        "destination": {"connection": "out"},
    }
    connections = {"api": {"url": "${API}", "accounts": ["fr"]}, "out": {"url": "${OUT}"}}
    project = sandbox.write(connections=connections, tables={"t": table}).project

    assert of_segments(project, "t").startswith(
        "`/a ![x](y)` of the API `api`, by the day, for each account.\n"
    )
    assert of_table(project, "t") == (
        "Till receipts.\n\n`/a ![x](y)` of the API `api`, as one Delta table. "
        "It is loaded in segments, by the day, for each account. Materialising it "
        "reads what is missing or changed, from 7 days ago through yesterday. Its segments need "
        "not be materialised first. It runs on the schedule `0 2 * * *`, UTC. "
        "It is also merged into `t` in `out`."
    )
