"""The pinned versions of Java, Maven, Kafka and Mosquitto.

A server needs no graphics library, so the pinned archives omit the JDK's desktop dependencies.
"""

from pathlib import Path

from app.serve.install.cache import install_once
from app.serve.install.conda import install_conda_package
from app.serve.install.maven import MavenClient

KAFKA_VERSION = "4.4.0"

_KAFKA_ARTIFACTS = (f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")
_KAFKA_CHECKSUM_FILE = Path(__file__).with_name("kafka.sha256")
_CPP_RUNTIME_ARCHIVES = {
    "libgcc-16.2.0-ha9f2e26_7": "e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea",
    "libstdcxx-16.2.0-h934c35e_7": (
        "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745"
    ),
}
_JAVA_ARCHIVES = _CPP_RUNTIME_ARCHIVES | {
    "openjdk-21.0.10-ha668962_0": (
        "87126a0022812fb81df02f6807a6c844bf43bffbf51a1320fbc41647cae0fcb2"
    ),
    "libzlib-1.3.2-h25fd6f3_3": "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
}
_MAVEN_ARCHIVES = {
    "maven-3.9.9-ha770c72_0": "1bc4a6d5c39882531762082c198ddc01f73af754e042527f4f8cb39d15d3ffd7",
}
_MOSQUITTO_ARCHIVES = _CPP_RUNTIME_ARCHIVES | {
    "mosquitto-2.0.20-h1b44611_0": (
        "87c3f796e26c1d21ca5b9180573b2cf957250c1008c148f2e974bc7c9f76bc81"
    ),
    "openssl-3.6.5-h781a0a9_0": "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
}


def install_java(cache_directory: Path) -> Path:
    """Return the `JAVA_HOME` of the runtime in `cache_directory`."""
    prefix = install_conda_package(cache_directory, "openjdk", "21.0.10", _JAVA_ARCHIVES)
    return prefix / "lib" / "jvm"


def install_maven(cache_directory: Path) -> MavenClient:
    prefix = install_conda_package(cache_directory, "maven", "3.9.9", _MAVEN_ARCHIVES)
    return MavenClient(prefix / "bin" / "mvn", install_java(cache_directory))


def install_kafka(cache_directory: Path) -> str:
    """Return the classpath of Apache Kafka in `cache_directory`."""

    def install(directory: Path) -> None:
        lines = _KAFKA_CHECKSUM_FILE.read_text().splitlines()
        checksums = {name: sha256 for sha256, name in map(str.split, lines)}
        install_maven(cache_directory).download_jars(_KAFKA_ARTIFACTS, checksums, directory)

    directory = install_once(cache_directory, f"kafka-{KAFKA_VERSION}", "Maven Central", install)
    return str(directory / "libs" / "*")


def install_mosquitto(cache_directory: Path) -> Path:
    """Return the prefix of Mosquitto in `cache_directory`."""
    return install_conda_package(cache_directory, "mosquitto", "2.0.20", _MOSQUITTO_ARCHIVES)
