"""Why a zone's slow calls were slow."""
