"""Starting, following, answering, cancelling and picking up runs for others, with no HTTP in it.

Our API and each protocol are thin maps onto a `Session`, so a rule about budgets or callers is written once.
"""

from folkmoot.service.refusals import Refused
from folkmoot.service.service import Service
from folkmoot.service.session import Session

__all__ = ["Refused", "Service", "Session"]
