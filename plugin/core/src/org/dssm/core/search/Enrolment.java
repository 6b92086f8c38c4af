package org.dssm.core.search;

import java.util.Map;

/**
 * One search's part in an experiment, which its response must name.
 *
 * @param queryLog null unless the UBI plugin logs the search
 * @param interleaving null unless the search is interleaved
 */
public record Enrolment(
    String experiment, String arm, Search.QueryLog queryLog, Interleaving interleaving) {
  /** The field in which each hit names its arm. */
  public static final String HIT_FIELD = "dssm_arm";

  /** What the response has in {@code ext.dssm}. */
  public Map<String, Object> forResponse() {
    return Map.of("experiment", experiment, "arm", arm);
  }

  /** Names the arm in the query log, and the team of each hit if there is an interleaved page. */
  public void addToQueryLog(Interleaving.Page page) {
    Map<String, String> attributes = queryLog.attributes();
    attributes.put("dssm_experiment", experiment);
    attributes.put("dssm_arm", arm);
    if (page != null) {
      attributes.put("dssm_teams", String.join(",", page.teams()));
    }
  }
}
