package org.dssm.core.clicks;

import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * One version of a click table. The twin of clicks/table.py.
 *
 * @param parts the latest first, and the base last
 * @param isShared false for tenants, each of which has only its own clicks
 */
public record ClickTable(List<Faded> parts, String idField, boolean isShared) implements Clicks {
  public static final ClickTable EMPTY = new ClickTable(List.of(), null, true);

  private static final double PRIOR_CLICKS = 4;

  /** A part, with its id, and the share of its clicks that has not faded since it was written. */
  public record Faded(String id, ClickPart part, double scale) {}

  @Override
  public List<Clicked> clicked(long query, String context) {
    Map<String, Double> counts = row(query ^ Hashes.ofContext(context, isShared));
    if (context != null && isShared) {
      counts = smoothed(counts, row(query));
    }

    double most = counts.values().stream().max(Comparator.naturalOrder()).orElse(0.0);
    return counts.entrySet().stream()
        .sorted(Map.Entry.comparingByValue(Comparator.reverseOrder()))
        .map(one -> new Clicked(one.getKey(), signal(one.getValue(), most)))
        .toList();
  }

  @Override
  public Popularity popularity(String context) {
    long tenant = isShared ? 0 : Hashes.ofContext(context, false);
    double span = logOfClicks(tenant);
    if (span == 0) {
      return Popularity.NONE;
    }
    return document -> (float) Math.min(logOfClicks(document ^ tenant) / span, 1);
  }

  private static float signal(double count, double most) {
    return (float) Math.sqrt(count / (most + PRIOR_CLICKS));
  }

  private double logOfClicks(long hash) {
    for (Faded faded : parts) {
      float count = faded.part.popularCount(hash);
      if (count >= 0) {
        return Math.log(1 + faded.scale * count);
      }
    }
    return 0;
  }

  private Map<String, Double> row(long row) {
    for (Faded faded : parts) {
      Map<String, Double> counts = faded.part.row(row, faded.scale);
      if (counts != null) {
        return counts;
      }
    }
    return Map.of();
  }

  /** Deals everyone's clicks out again, by the context's own and a few of everyone's. */
  private static Map<String, Double> smoothed(Map<String, Double> own, Map<String, Double> shared) {
    if (own.isEmpty() || shared.isEmpty()) {
      return own.isEmpty() ? shared : own;
    }

    double total = sum(shared);
    double toTotal = total / (sum(own) + PRIOR_CLICKS);
    Map<String, Double> counts = new HashMap<>(own);
    shared.forEach((key, count) -> counts.merge(key, PRIOR_CLICKS * count / total, Double::sum));
    counts.replaceAll((key, count) -> toTotal * count);
    return counts;
  }

  private static double sum(Map<String, Double> counts) {
    return counts.values().stream().mapToDouble(Double::doubleValue).sum();
  }
}
