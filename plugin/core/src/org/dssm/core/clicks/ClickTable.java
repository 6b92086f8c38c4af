package org.dssm.core.clicks;

import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.dssm.core.clicks.QueryIndex.Similar;

/**
 * One version of a click table. The twin of clicks/table.py.
 *
 * @param parts the latest first, and the base last
 * @param isShared false for tenants, each of which has only its own clicks
 * @param priors of the medium speed, and of the fast one
 */
public record ClickTable(List<Faded> parts, String idField, boolean isShared, double[] priors)
    implements Clicks {
  public static final ClickTable EMPTY = new ClickTable(List.of(), null, true, new double[0]);

  private static final double PRIOR_CLICKS = 4;
  private static final double PRIOR_POPULAR_CLICKS = 300;
  private static final double[] POPULARITY_WEIGHTS = {1, 2, 4};
  private static final int SIMILARITY_POWER = 6;
  private static final double PRIOR_BORROWED = 0.5;

  /** A part, with its id, and for each speed the share of its clicks that has not faded. */
  public record Faded(String id, ClickPart part, double[] scales, double[] popularityWeights) {
    public static Faded of(String id, ClickPart part, double[] scales) {
      double[] weights = new double[ClickPart.SPEEDS];
      Arrays.setAll(weights, speed -> scales[speed] * POPULARITY_WEIGHTS[speed]);
      return new Faded(id, part, scales, weights);
    }
  }

  private record Lender(long hash, double similarity, Map<String, Double> counts, double total) {}

  /** A bundle's own clicks, which have one speed. */
  public static ClickTable of(ClickPart whole, String idField) {
    Faded unfaded = Faded.of("", whole, new double[] {1, 1, 1});
    return new ClickTable(List.of(unfaded), idField, true, new double[] {1, 1});
  }

  @Override
  public List<Clicked> clicked(long query, String context) {
    return signals(counts(query, Hashes.ofContext(context, isShared)), PRIOR_CLICKS);
  }

  @Override
  public List<Clicked> borrowed(long query, int[] probes, String context) {
    if (probes.length == 0) {
      return List.of();
    }
    long within = Hashes.ofContext(context, isShared);
    QueryIndex.Text text = QueryIndex.Text.of(probes, isShared ? 0 : within);
    Map<Long, Lender> lenders = new HashMap<>();
    for (Faded faded : parts) {
      for (Similar other : faded.part.queries.nearest(text, query)) {
        lenders.computeIfAbsent(other.hash(), hash -> lender(other, within));
      }
    }

    Map<String, Double> borrowed = new HashMap<>();
    lenders.values().stream()
        .sorted(
            Comparator.comparingDouble(Lender::similarity)
                .thenComparingDouble(Lender::total)
                .reversed()
                .thenComparingLong(Lender::hash))
        .limit(QueryIndex.MOST_SIMILAR)
        .forEach(lender -> lend(lender, borrowed));
    return signals(borrowed, PRIOR_BORROWED);
  }

  @Override
  public Popularity popularity(String context) {
    long within = Hashes.ofContext(context, isShared);
    boolean isStore = within != 0 && isShared;
    double ownTotal = popularCount(within);
    double total = isStore ? popularCount(0) : ownTotal;
    if (total == 0) {
      return Popularity.NONE;
    }
    double span = Math.log1p(total);
    return document -> {
      double count = popularCount(document ^ within);
      if (isStore) {
        count = total * count + PRIOR_POPULAR_CLICKS * popularCount(document);
        count /= ownTotal + PRIOR_POPULAR_CLICKS;
      }
      return count == 0 ? 0 : (float) Math.min(Math.log(1 + count) / span, 1);
    };
  }

  private Lender lender(Similar other, long context) {
    Map<String, Double> counts = counts(other.hash(), context);
    return new Lender(other.hash(), other.similarity(), counts, sum(counts));
  }

  private static void lend(Lender lender, Map<String, Double> borrowed) {
    double each = Math.pow(lender.similarity, SIMILARITY_POWER) / (lender.total + 1);
    lender.counts.forEach((key, count) -> borrowed.merge(key, each * count, Double::sum));
  }

  private double popularCount(long hash) {
    for (Faded faded : parts) {
      double count = faded.part.popularCount(hash, faded.popularityWeights);
      if (count >= 0) {
        return count;
      }
    }
    return 0;
  }

  private Map<String, Double> counts(long query, long context) {
    Map<String, Double> counts = row(query ^ context);
    return context != 0 && isShared ? smoothed(counts, row(query), PRIOR_CLICKS) : counts;
  }

  private Map<String, Double> row(long row) {
    for (Faded faded : parts) {
      Map<String, float[]> pairs = faded.part.row(row);
      if (pairs != null) {
        Map<String, Double> counts = atSpeed(pairs, faded, 0);
        for (int speed = 1; speed < ClickPart.SPEEDS; speed++) {
          counts = smoothed(atSpeed(pairs, faded, speed), counts, priors[speed - 1]);
        }
        return counts;
      }
    }
    return Map.of();
  }

  private static Map<String, Double> atSpeed(Map<String, float[]> pairs, Faded faded, int speed) {
    Map<String, Double> counts = new HashMap<>();
    pairs.forEach((key, atEach) -> counts.put(key, faded.scales[speed] * atEach[speed]));
    return counts;
  }

  /** Deals a wider set of clicks out again, by a narrower set's own and a few of the wider's. */
  private static Map<String, Double> smoothed(
      Map<String, Double> own, Map<String, Double> wider, double prior) {
    double total = sum(wider);
    if (total == 0) {
      return own;
    }
    double toTotal = total / (sum(own) + prior);
    Map<String, Double> counts = new HashMap<>(own);
    wider.forEach((key, count) -> counts.merge(key, prior * count / total, Double::sum));
    counts.replaceAll((key, count) -> toTotal * count);
    return counts;
  }

  private static List<Clicked> signals(Map<String, Double> counts, double prior) {
    double most = counts.values().stream().max(Comparator.naturalOrder()).orElse(0.0);
    return counts.entrySet().stream()
        .sorted(Map.Entry.comparingByValue(Comparator.reverseOrder()))
        .map(one -> new Clicked(one.getKey(), (float) Math.sqrt(one.getValue() / (most + prior))))
        .toList();
  }

  private static double sum(Map<String, Double> counts) {
    double sum = 0;
    for (double count : counts.values()) {
      sum += count;
    }
    return sum;
  }
}
