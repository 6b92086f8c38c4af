package org.dssm.core.deployment;

/** One index. Another that later takes its name has another UUID. */
public record IndexId(String name, String uuid) {
  /** Whether a name in a search is of another cluster's index. Date math may hold a colon too. */
  public static boolean isRemote(String name) {
    return name.indexOf(':') > 0 && !name.startsWith("<");
  }
}
