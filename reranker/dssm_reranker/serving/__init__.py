"""Does the plugin's work outside the engine, for an application: as a wrapped client, or as a gateway."""
