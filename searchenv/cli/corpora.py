from searchenv.cli._output import JsonFlag, print_json, report
from searchenv.ingest.recipes import recipes


def command(as_json: JsonFlag = False) -> None:
    """List the corpora that `searchenv index` knows by name."""
    known, lines = recipes(), {}
    if as_json:
        listed = [{"name": name} | each.model_dump(exclude_none=True) for name, each in known.items()]
        return print_json(listed)
    for name, each in known.items():
        about = f"{each.description}\n{each.size}; licence: {each.licence}"
        if not each.download_tried:
            about += "; download untried"
        lines[f"{name}/PART" if each.parts else name] = about
    report(lines, as_json=False)
