package org.dssm.core.deployment;

import org.dssm.core.Json;

/** A pin or bury filter, in the engine's own form. Only the adapter that parsed it looks inside. */
public interface Filter {
  /** Reads a filter from its JSON, and throws if the engine can't. */
  interface Parser {
    Filter parse(Json query);
  }
}
