"""Print docs/reference.md from the declared options."""

import cardume
from cardume.cli.commands import all_commands
from cardume.spelling import as_param

INTRODUCTION = """# Reference

<!-- Generated: python scripts/reference.py > docs/reference.md -->

    cardume COMMAND INPUT OUTPUT [options]                    # or as each heading below says
    spark-submit jobs/run.py COMMAND INPUT OUTPUT [options]
    spark-submit jobs/dbscan.py INPUT OUTPUT [options]        # likewise jobs/kmeans.py
    python jobs/dbscan.py INPUT OUTPUT [options]              # finds the Spark in SPARK_HOME

All call `cardume.cli.main(argv)`, which uses the active Spark session if there is one, and leaves it
running. The exit status is 0 when done, 2 for bad arguments or input, and 1 for anything else; the
last line on standard error names the cause. In a `--config` file an option stands under its own
name, with `-` or `_`."""


def table(title, names_and_options):
    print(f"\n## {title}\n\n| name | meaning |\n|---|---|")
    for name, option in names_and_options:
        name, meaning = (
            text.replace("|", "\\|").replace("*", "\\*") for text in (name, option.documentation)
        )
        print(f"| `{name}` | {meaning} |")


def flags(options):
    return [(f"{option.flag} {option.kind.metavar or ''}".strip(), option) for option in options]


if __name__ == "__main__":
    print(INTRODUCTION)
    groups = {"With an INPUT": "input", "With an OUTPUT": "result", "Every command": "run"}
    sections = {title: all_commands()["dbscan"].groups[group] for title, group in groups.items()}
    sections["With an edge list: `kmedoids`, `hierarchical`, `mst`, `spectral`"] = all_commands()[
        "mst"
    ].groups["graph"]
    shared = [option for section in sections.values() for option in section]
    for name, command in all_commands().items():
        table(
            f"`{' '.join(['cardume', name, *command.operands])}`: {command.purpose}",
            flags(o for o in command.options if o not in shared),
        )
    for title, section in sections.items():
        table(title, flags(section))
    stages = (name for name in cardume.__all__ if name[0].isupper() and not name.endswith("Model"))
    for stage in (getattr(cardume, name) for name in stages):
        table(
            f"`{stage.__name__}` params",
            [(as_param(option.name), option) for option in stage.SPEC.options],
        )
