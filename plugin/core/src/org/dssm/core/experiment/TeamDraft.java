package org.dssm.core.experiment;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;

/** Team-draft interleaving (Radlinski, Kurup and Joachims, 2008). The twin of team_draft.py. */
public final class TeamDraft {
  /** The document at {@code rank} in the ranking of {@code team}, which is 0 or 1. */
  public record Pick(int team, int rank, boolean agreed) {}

  private TeamDraft() {}

  /**
   * In each round, a coin says which team first adds its best document that is still free. The top
   * on which both agree belongs to neither: its clicks would only add noise. Longer rankings give a
   * longer draft with the same start, so pages join up.
   */
  public static List<Pick> draft(List<String> first, List<String> second, long seed) {
    List<List<String>> rankings = List.of(first, second);
    int length = Math.min(first.size(), second.size());
    List<Pick> picks = new ArrayList<>();
    while (picks.size() < length && first.get(picks.size()).equals(second.get(picks.size()))) {
      picks.add(new Pick(0, picks.size(), true));
    }
    Set<String> taken = new HashSet<>(first.subList(0, picks.size()));
    SplittableRandom coin = new SplittableRandom(seed);
    int[] next = {picks.size(), picks.size()};
    for (int turn = 0, team = 0; picks.size() < length; turn++) {
      team = turn % 2 == 0 ? coin.nextInt(2) : 1 - team;
      while (!taken.add(rankings.get(team).get(next[team]))) {
        next[team]++;
      }
      picks.add(new Pick(team, next[team], false));
    }
    return picks;
  }
}
