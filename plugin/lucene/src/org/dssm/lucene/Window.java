package org.dssm.lucene;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLongArray;
import org.dssm.core.model.Curve;

/** One shard's best hits by the team's own query, with their new scores. All others stay below. */
final class Window {
  private static final float JUST_BELOW = 1 - 0x1p-20f;
  private static final float WELL_BELOW = 1 - 0x1p-12f;
  private static final int RECENT_BITS = 7;

  private final int[] docs;
  private final float[] scores;
  private final float leastOriginal;
  private final Curve curve;
  private final float boost;
  private final float lowering;

  /**
   * Recent scores of hits outside, each as its original's bits and then its own. BM25 gives most
   * matches one of a few scores, and the curve takes longer than BM25 does.
   */
  private final AtomicLongArray recent = new AtomicLongArray(1 << RECENT_BITS);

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
    if (curve.weight() == 0) {
      return lowering * withLeastMerit(original);
    }
    int bits = Float.floatToRawIntBits(original);
    int slot = bits * 0x9E3779B1 >>> Integer.SIZE - RECENT_BITS;
    long known = recent.getOpaque(slot);
    if ((int) (known >> 32) == bits) {
      return Float.intBitsToFloat((int) known);
    }
    float score = lowering * withLeastMerit(original);
    recent.setOpaque(
        slot, (long) bits << 32 | Integer.toUnsignedLong(Float.floatToRawIntBits(score)));
    return score;
  }

  /** No hit whose original score is below the result can reach {@code leastScore}. */
  float leastOriginal(float leastScore) {
    float atLeastScore = boost * curve.bm25Of(leastScore / lowering / boost);
    float guess = Math.min(WELL_BELOW * atLeastScore, leastInside());
    return scoreOutside(guess) < leastScore ? guess : 0;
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
