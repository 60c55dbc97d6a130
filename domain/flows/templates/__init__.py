"""Built-in flow templates, one JSON file each."""

from importlib.resources import files

from domain.flows.spec import FlowSpec


def load_templates() -> dict[str, FlowSpec]:
    """Return the templates by file name without the extension, in alphabetical order."""
    return {
        file.name.removesuffix(".json"): FlowSpec.model_validate_json(file.read_bytes())
        for file in sorted(files(__name__).iterdir(), key=lambda file: file.name)
        if file.name.endswith(".json")
    }
