"""The search for a maximum. Only its `Solution` leaves this package."""
