"""Load a site file, and report every error with its line and column."""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from app.site_file.document import MAX_BYTES, DocumentParseError, SiteDocument, SiteFileFinding
from app.site_file.validation import convert_validation_error, validate_document
from app.terminal import escape_unprintable
from bridges.control_store.variables import read_environment
from domain.errors import InputError
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec

_MAX_PRINTED_FINDINGS = 200

ModelT = TypeVar("ModelT", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class SiteFileReport:
    """The result of checking the site file at `path`."""

    path: Path
    spec: SiteSpec | None
    """None if the file has an error."""
    findings: list[SiteFileFinding]
    """The errors, or the warnings if there are no errors, in file order."""

    def format_lines(self) -> list[str]:
        """Return `findings` as `path:line:column: level: message` lines, limited in number."""
        level = "error" if self.spec is None else "warning"
        lines = [
            escape_unprintable(f"{self.path}:{line}:{column}: {level}: {message:.500}")
            for line, column, message in self.findings[:_MAX_PRINTED_FINDINGS]
        ]
        if len(self.findings) > _MAX_PRINTED_FINDINGS:
            lines.append(f"and {len(self.findings) - _MAX_PRINTED_FINDINGS:,} more")
        return lines


def check_site_file(path: Path | str, settings: StageSettings | None = None) -> SiteFileReport:
    """Parse the YAML or JSON file at `path`, and validate it against the limits in `settings`.

    Raises `InputError` only if the file cannot be read.
    """
    path = Path(path)
    # On a large file, garbage collection of the growing tree would take most of the time.
    gc.disable()
    try:
        with path.open("rb") as file:
            document = SiteDocument(file.read(MAX_BYTES + 1))
        spec, findings = validate_document(
            document, settings or StageSettings(), read_environment(), path.parent
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except DocumentParseError as error:
        return SiteFileReport(path, None, [error.finding])
    finally:
        gc.enable()
    return SiteFileReport(path, spec, sorted(findings))


def load_site_file(path: Path | str, settings: StageSettings | None = None) -> SiteSpec:
    """Return the valid spec in the file at `path`, or raise `InputError` with a line per error."""
    report = check_site_file(path, settings)
    if report.spec is None:
        raise InputError("\n".join(["the site file has faults", *report.format_lines()]))
    return report.spec


def load_document(path: Path, model: type[ModelT]) -> ModelT:
    """Return the YAML or JSON file at `path` as `model`. Raise `InputError`, a line per error."""
    try:
        with path.open("rb") as file:
            document = SiteDocument(file.read(MAX_BYTES + 1))
        result = model.model_validate(document.data or {}, extra="forbid", by_name=False)
        if not (findings := list(document.duplicates)):
            return result
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except DocumentParseError as error:
        findings = [error.finding]
    except ValidationError as error:
        findings = [convert_validation_error(document, it, model) for it in error.errors()]
    lines = SiteFileReport(path, None, sorted(findings)).format_lines()
    raise InputError("\n".join(["the file has faults", *lines]))
