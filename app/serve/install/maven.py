"""Java programs from Maven Central, through mvn, so that the user's mirror settings apply."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.progress import Progress

from app.serve.install.cache import InstallError, run_installer

_DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.7.0"
_SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sitewatch</groupId><artifactId>server</artifactId><version>0</version>
  <dependencies>{dependencies}</dependencies>
</project>
"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


class MavenClient:
    """Runs the `mvn` program on the Java runtime in `java_home`."""

    def __init__(self, mvn: Path, java_home: Path) -> None:
        self._mvn = mvn
        self._java_home = java_home

    def download_jars(
        self, artifacts: Sequence[str], checksums: Mapping[str, str], directory: Path
    ) -> None:
        """Download `artifacts` (`group:artifact:version`) and dependencies to `directory/libs`.

        `checksums` maps the name of every expected jar to its SHA-256. Raise `InstallError` if the
        download fails or differs from `checksums`.
        """
        dependencies = "".join(_DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
        (directory / "pom.xml").write_text(_POM.format(dependencies=dependencies))
        options = ["-DincludeScope=runtime", "-DoutputDirectory=libs"]
        self.run_dependency_goal("copy-dependencies", options, directory, list(checksums))
        verify_checksums(directory / "libs", checksums)

    def run_dependency_goal(
        self, goal: str, options: Sequence[str], directory: Path, file_names: Sequence[str]
    ) -> None:
        """Run the dependency plugin's `goal` in `directory`. The bar counts `file_names`."""
        command: list[str | Path] = [self._mvn, "--batch-mode", "--quiet", "--strict-checksums"]
        command.append("-Daether.dependencyCollector.impl=bf")  # downloads POMs in parallel
        if _SYSTEM_TRUST_STORE.exists():
            # A downloaded JDK does not trust the CA of a corporate TLS proxy.
            command.append(f"-Djavax.net.ssl.trustStore={_SYSTEM_TRUST_STORE}")
        env = {"JAVA_HOME": str(self._java_home), "MAVEN_OPTS": "-XX:TieredStopAtLevel=1"}
        with (
            TemporaryDirectory(dir=directory, prefix=".downloads-") as repository,
            ThreadPoolExecutor(1) as executor,
            Progress(console=Console(stderr=True), transient=True) as progress,
        ):
            command += [f"-Dmaven.repo.local={repository}", f"{_DEPENDENCY_PLUGIN}:{goal}"]
            download = executor.submit(run_installer, [*command, *options], directory, env)
            task = progress.add_task(directory.name, total=len(file_names))
            while wait([download], timeout=0.5).not_done:
                downloaded_names = {path.name for path in Path(repository).rglob("*")}
                progress.update(task, completed=len(downloaded_names.intersection(file_names)))
            download.result()


def verify_checksums(directory: Path, checksums: Mapping[str, str]) -> None:
    """Raise `InstallError` unless `directory` has exactly the files of `checksums` (SHA-256)."""
    actual_checksums = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in directory.iterdir()
    }
    if differences := actual_checksums.items() ^ checksums.items():
        file_names = ", ".join(sorted({name for name, _ in differences}))
        raise InstallError(f"these files do not match their pinned SHA-256: {file_names}")
