package org.dssm.core.search;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The hits that are reranked inside a query: those whose text scores at least {@code leastScore}. A
 * query can't know its own best hits, so a <em>survey</em> finds them first. The twin of
 * backends/script/in_query.py.
 *
 * @param deals for each group of peers, by the conditions that they meet. It is empty if the search
 *     has no rules, and the model's scores then stand as they are
 */
public record Window(float leastScore, Map<BitSet, Deal> deals) {
  public static final Window EVERY_MATCH = new Window(0, Map.of());
  public static final Window EMPTY = new Window(Float.POSITIVE_INFINITY, Map.of());

  /**
   * Elasticsearch's {@code pinned} query gives its pins scores above this. They stay as they are.
   */
  private static final float PINNED = 1e38f;

  /** One hit of a survey. */
  public record Surveyed(float textScore, float factor, BitSet conditions) {}

  /**
   * Gives the model's best peer the best of the peers' text scores, and so on down. Both arrays
   * ascend.
   */
  public record Deal(float[] modelScores, float[] textScores) {
    /** Sets equal text scores apart, so that they keep the model's order. */
    private static final float STEP = 1 + 0x1p-18f;

    private static final double SLOPE_BEYOND = 1e-4;

    static Deal among(List<Surveyed> peers) {
      float[] modelScores = new float[peers.size()];
      float[] textScores = new float[peers.size()];
      for (int i = 0; i < peers.size(); i++) {
        Surveyed peer = peers.get(i);
        textScores[i] = peer.textScore;
        modelScores[i] = Math.min(peer.textScore * peer.factor, Float.MAX_VALUE);
      }
      Arrays.sort(modelScores);
      Arrays.sort(textScores);
      for (int i = 1; i < textScores.length; i++) {
        float justAboveTheLast = Math.min(textScores[i - 1] * STEP, Float.MAX_VALUE);
        textScores[i] = Math.max(textScores[i], justAboveTheLast);
      }
      return new Deal(modelScores, textScores);
    }

    /** A model score that the survey didn't see, as on another replica, gets a score in between. */
    public float textScoreFor(float modelScore) {
      int above = 0;
      while (above < modelScores.length && modelScores[above] <= modelScore) {
        above++;
      }
      int below = Math.max(above - 1, 0);
      double low = modelScores[below];
      if (above == 0 || above == modelScores.length) {
        double dealt = textScores[below] * Math.pow(modelScore / low, SLOPE_BEYOND);
        return (float) Math.min(dealt, Float.MAX_VALUE);
      }
      double share = (modelScore - low) / (modelScores[above] - low);
      return (float) (textScores[below] + share * (textScores[above] - textScores[below]));
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Deal that
          && Arrays.equals(modelScores, that.modelScores)
          && Arrays.equals(textScores, that.textScores);
    }

    @Override
    public int hashCode() {
      return Arrays.hashCode(modelScores);
    }
  }

  /** For a search with no rules. A {@code min_score} goes on applying to BM25. */
  public static Window from(Float leastScore) {
    return leastScore == null ? EVERY_MATCH : new Window(leastScore, Map.of());
  }

  /** For a search with rules. */
  public static Window dealtAmong(List<Surveyed> hits) {
    Map<BitSet, List<Surveyed>> byPeers = new HashMap<>();
    float leastScore = EMPTY.leastScore;
    for (Surveyed hit : hits) {
      if (hit.textScore > 0 && hit.textScore < PINNED) {
        byPeers.computeIfAbsent(hit.conditions, peers -> new ArrayList<>()).add(hit);
        leastScore = Math.min(leastScore, hit.textScore);
      }
    }
    Map<BitSet, Deal> deals = new HashMap<>();
    byPeers.forEach((conditions, peers) -> deals.put(conditions, Deal.among(peers)));
    return new Window(leastScore, deals);
  }

  public boolean holds(float textScore) {
    return textScore >= leastScore && textScore < PINNED;
  }

  /** No hit scores more, if no text scores more than {@code maxTextScore}. */
  public float maxScore(float maxTextScore) {
    return maxTextScore < leastScore ? maxTextScore : Float.MAX_VALUE;
  }
}
