"""The worker app for tests that publish alarm records themselves.

No stage owns such an alarm, so the reconciler would clear it.
"""

from app.worker.faust_app import create_app_from_environment
from topologies.runtime import alarm_reconciler

alarm_reconciler._INTERVAL_SECONDS = 86_400.0
app = create_app_from_environment()
