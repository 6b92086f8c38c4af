package org.dssm.lucene;

import java.util.Arrays;
import org.dssm.core.model.Curve;

/** One shard's best hits by the team's own query, with their new scores. All others stay below. */
final class Window {
  private static final float JUST_BELOW = 1 - 0x1p-20f;

  private final int[] docs;
  private final float[] scores;
  private final float leastOriginal;
  private final Curve curve;
  private final float boost;
  private final float lowering;

  /**
   * @param docs in order
   * @param curve turns the original score of a hit outside the window into its new one, at most
   */
  Window(int[] docs, float[] originals, float[] scores, Curve curve, float boost) {
    this.docs = docs;
    this.scores = scores;
    this.curve = curve;
    this.boost = boost;
    leastOriginal = least(originals);
    float bestOutside = withLeastMerit(leastOriginal);
    float worstInside = least(scores);
    lowering = bestOutside <= worstInside ? 1 : worstInside / bestOutside * JUST_BELOW;
  }

  boolean holds(int doc) {
    return Arrays.binarySearch(docs, doc) >= 0;
  }

  float score(int doc, float original) {
    int position = original < leastInside() ? -1 : Arrays.binarySearch(docs, doc);
    return position >= 0 ? scores[position] : scoreOutside(original);
  }

  float scoreOutside(float original) {
    return lowering * withLeastMerit(original);
  }

  /** No hit whose original score is below this is inside. A sum may round in another way. */
  float leastInside() {
    return leastOriginal * JUST_BELOW;
  }

  private float withLeastMerit(float original) {
    return boost == 0 ? 0 : boost * curve.score(original / boost, 0);
  }

  private static float least(float[] values) {
    float least = Float.MAX_VALUE;
    for (float value : values) {
      least = Math.min(least, value);
    }
    return least;
  }
}
