"""From a user's file or table to `Responses`."""
