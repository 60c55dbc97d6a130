"""The commands, routes and pages to time. Each table runs in order."""

from benchmarks.history import get_dev_eui
from tests.app.worker.process import ROOT

_SENSOR = get_dev_eui(1)
_RULE = {"title": "Draft", "when": "co2 > 1100", "for": "10m"}
ALARM_ID = "alarm-0"

COMMANDS = (
    "--help",
    "check site.json",
    "apply site.json",
    "export",
    "export -o sheet.csv",
    "export -o sheet.xlsx",
    "import sheet.csv --dry-run",
    "import sheet.xlsx",
    "inspect uplink.json --config site.json",
    f"test {ROOT}/examples/campus/tests.yaml",
    "alarms",
    "doctor",
    "adopt --dry-run",
    "notify test facilities",
    "report --room 1",
    "report --room 1 --format csv",
    "report --since 7d --metric co2 --tag type-0",
    f"replace-sensor {get_dev_eui(2)} spare-1",
    "users list",
    "backup backup.zip",
    "restore backup.zip --data restored",
    "users add operator --data restored",
)

_READ_PATHS = (
    "overview?limit=60",
    "overview",
    "health",
    "rooms",
    "rooms/1/state",
    "sensors?limit=10000",
    f"sensors/{_SENSOR}",
    f"sensors/{_SENSOR}/unmapped-keys",
    f"sensor-states?devEui={_SENSOR}",
    "alarms",
    "alarms?state=open",
    "alarms?roomId=1",
    "alarms?severity=critical",
    f"alarms/{ALARM_ID}/notifications",
    "notifications",
    "mutes",
    "mutes/planned",
    "rules",
    "coverage",
    "profiles",
    "inputs",
    "settings",
    "settings/holiday-regions",
    "settings/upcoming-holidays",
    "factory-limits",
    "users",
    "audit",
    "sheet?format=csv",
    "sheet?format=xlsx",
    "history?roomId=1&hours=24",
    "history?roomId=1&hours=720",
    "reports/report.html?roomId=1",
    "reports/report.html?since=7d&metric=co2&tag=type-0",
    "reports/readings.csv?roomId=1",
    "reports/alarms.csv",
)
ROUTES = (
    *(("GET", path, None) for path in _READ_PATHS),
    ("POST", "inspect", {"payload": "{}"}),
    ("POST", "preview-rule", _RULE),
    ("POST", "rooms/1/backtest/rule?hours=24", _RULE),
    ("POST", "rules", _RULE),
    ("DELETE", "rules/draft", None),
    ("POST", f"alarms/{ALARM_ID}/acknowledge", {"note": "Seen"}),
    ("POST", f"alarms/{ALARM_ID}/close", None),
    ("PUT", "mutes/planned", []),
    ("PUT", "inputs", []),
    ("PATCH", "settings", {"timezone": "Europe/Paris"}),
    ("PATCH", f"sensors/{_SENSOR}", {"name": "Window"}),
    ("POST", "sensor-updates", {"devEuis": list(map(get_dev_eui, range(40))), "addTags": ["new"]}),
    ("POST", "sensor-replacements", {"oldDevEui": get_dev_eui(3), "newDevEui": "spare-2"}),
)
"""The method, the path below /api/site, and the JSON body."""

PAGES = (
    "",
    "rooms/1",
    f"sensors/{_SENSOR}",
    "alarms",
    f"alarms?id={ALARM_ID}",
    "reports",
    "rules/new",
    *(f"notifications/{tab}" for tab in ("receivers", "routes", "mutes")),
    *(f"accounts/{tab}" for tab in ("users", "audit")),
    *(f"setup/{tab}" for tab in ("guide", "brokers", "inputs", "sensors", "rooms", "sheet")),
    *(f"setup/{tab}" for tab in ("rules", "ranges", "factories", "settings")),
)
