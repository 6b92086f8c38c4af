package org.dssm.core.model;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.dssm.core.Json;

/**
 * Gives each signal its coefficient. A document's merit is the sum of those products. The twin of
 * scoring/rule.py.
 */
public record ScoringRule(List<Term> terms, List<NumericField> numeric) {
  public static final ScoringRule NONE = new ScoringRule(List.of(), List.of());

  private static final int VERSION = 1;
  private static final float MAX_MERIT = 6;
  private static final String NEUTRAL = "neutral_";

  /** A signal that counts. {@code neutral} is its value for a hit with no vector. */
  public record Term(Signal signal, float coefficient, float neutral) {
    public float value(Signal.Hit hit) {
      return signal.ofText && hit.vector() == null ? neutral : signal.read(hit);
    }

    /** What it adds to a merit. */
    public float part(float value) {
      return coefficient * (value - signal.least);
    }
  }

  /** Reads a manifest's rule. Formats 1 and 2 have none, and score by the cosine alone. */
  public static ScoringRule parse(Json rule, float neutralCosine) {
    if (rule.isNull()) {
      return new ScoringRule(List.of(new Term(Signal.COSINE, 1, neutralCosine)), List.of());
    }

    rule.get("version").integer(1, VERSION);
    Set<String> unknown = new HashSet<>(rule.keys());
    unknown.removeAll(Set.of("version", "numeric"));
    unknown.removeIf(name -> name.startsWith(NEUTRAL));
    List<Term> terms = new ArrayList<>();
    for (Signal signal : Signal.values()) {
      float coefficient =
          unknown.remove(signal.label()) ? coefficient(rule.get(signal.label())) : 0;
      Json written = rule.get(NEUTRAL + signal.label());
      float neutral =
          signal == Signal.COSINE ? neutralCosine : written.isNull() ? 0 : written.number(0, 1);
      if (coefficient > 0) {
        terms.add(new Term(signal, coefficient, neutral));
      }
    }
    for (String name : unknown) {
      rule.get(name)
          .require(coefficient(rule.get(name)) == 0, "0, as this release has no such signal");
    }
    return new ScoringRule(
        terms, rule.get("numeric").items().stream().map(NumericField::parse).toList());
  }

  static float coefficient(Json written) {
    return written.number(0, MAX_MERIT);
  }

  public float coefficient(Signal signal) {
    for (Term term : terms) {
      if (term.signal == signal) {
        return term.coefficient;
      }
    }
    return 0;
  }

  /** Whether any signal that counts is read by a hit's key. */
  public boolean readsKeys() {
    return terms.stream().anyMatch(term -> !term.signal.ofText);
  }

  /** {@code numbers} has the document's value in each numeric field, or NaN. */
  public float merit(Signal.Hit hit, double[] numbers) {
    return plusNumbers(ofSignals(hit), numbers);
  }

  /** The part of a merit that is not from numeric fields. */
  public float ofSignals(Signal.Hit hit) {
    float merit = 0;
    for (Term term : terms) {
      merit += term.part(term.value(hit));
    }
    return merit;
  }

  public float plusNumbers(float ofSignals, double[] numbers) {
    float merit = ofSignals;
    for (int i = 0; i < numbers.length; i++) {
      merit += numeric.get(i).coefficient() * numeric.get(i).signal(numbers[i]);
    }
    return merit;
  }

  /** The merit of a document that is best in every signal, which a pinned one gets. */
  public float largestMerit() {
    float merit = -Math.min(coefficient(Signal.CLICKS), coefficient(Signal.EXACT));
    for (Term term : terms) {
      merit += term.part(1);
    }
    for (NumericField field : numeric) {
      merit += field.coefficient();
    }
    return merit;
  }
}
