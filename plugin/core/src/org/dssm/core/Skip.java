package org.dssm.core;

import java.util.Locale;

/** Why a search kept BM25's order. docs/reference.md explains each. */
public enum Skip {
  NOT_ENABLED,
  SWITCHED_OFF,
  BM25_ARM,
  ZERO_WEIGHT,
  NO_WORDS,
  AMBIGUOUS_WORDS,
  NO_FEATURES,
  TOO_DEEP,
  SIZE_ZERO,
  SCROLL,
  SORT,
  HYBRID,
  REMOTE_INDEX,
  ALREADY_RERANKED,
  MODEL_NOT_READY,
  PLUGIN_MISSING,
  ERROR;

  /**
   * Ends the planning of a search. Made once and without a stack trace, so that throwing is cheap.
   */
  public final Signal signal = new Signal(this);

  /** Skips the search for this reason, if the condition holds. */
  public void when(boolean condition) throws Signal {
    if (condition) {
      throw signal;
    }
  }

  /** Its name in the stats. */
  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }

  public static final class Signal extends Exception {
    private static final long serialVersionUID = 1;
    public final Skip reason;

    private Signal(Skip reason) {
      super(null, null, false, false);
      this.reason = reason;
    }
  }
}
