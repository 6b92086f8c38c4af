package org.dssm.core.model;

import java.util.Locale;
import org.dssm.core.clicks.Clicks;

/** Every signal: a number that is read of a query and a hit. The twin of scoring/signals.py. */
public enum Signal {
  COSINE(-1, 1.7, true, hit -> hit.vector.cosine(hit.query.vector())),
  COVERAGE(0, 0.85, true, hit -> hit.vector.coverage(hit.query)),
  CLICKS(0, null, false, hit -> EncodedQuery.signal(hit.query.clicked(), hit.key)),
  SIMILAR(0, null, false, hit -> EncodedQuery.signal(hit.query.borrowed(), hit.key)),
  POPULARITY(0, 0.5, false, hit -> hit.popularity.of(hit.key)),
  EXACT(0, null, true, hit -> hit.query.clicked().isEmpty() && hit.hasQueryForTitle() ? 1 : 0);

  /**
   * All that a signal is read from.
   *
   * @param vector null if the hit has none that can be used
   * @param key the hash of the document's key
   */
  public record Hit(
      EncodedQuery query, StoredVector vector, long key, Clicks.Popularity popularity) {
    boolean hasQueryForTitle() {
      return vector.titleKey(query.vector().length) == query.titleKey();
    }
  }

  private interface Reader {
    float read(Hit hit);
  }

  public final int least;

  /** How far above the least a first hit usually is. Null if it leaves most queries alone. */
  final Double usualBest;

  /** Whether it needs the hit's vector. A hit with none then gets a neutral value. */
  final boolean ofText;

  private final Reader reader;

  Signal(int least, Double usualBest, boolean ofText, Reader reader) {
    this.least = least;
    this.usualBest = usualBest;
    this.ofText = ofText;
    this.reader = reader;
  }

  public float read(Hit hit) {
    return reader.read(hit);
  }

  /** Its name in a manifest. */
  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
