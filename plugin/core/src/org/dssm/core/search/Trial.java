package org.dssm.plugin;

/**
 * One search's part in an experiment, which the request processor hands to the response processor.
 * {@code ubi} is null unless the UBI plugin logs the search, and {@code draft} unless it is
 * interleaved.
 */
record Trial(String experiment, String arm, Ubi ubi, Interleaving.Draft draft) {
  static final String KEY = "dssm.trial";
}
