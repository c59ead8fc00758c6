"""List a snapshot's counters by name, with their growth since an earlier one. Nothing here judges."""

from rdmacheck.audit.listing.listing import Listing, Unread, list_counters
from rdmacheck.audit.listing.names import Names
from rdmacheck.audit.listing.rows import Row, State

__all__ = ["Listing", "Names", "Row", "State", "Unread", "list_counters"]
