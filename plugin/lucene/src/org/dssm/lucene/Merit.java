package org.dssm.lucene;

import java.util.ArrayList;
import java.util.List;
import org.apache.lucene.search.Explanation;
import org.dssm.core.model.Curve;
import org.dssm.core.model.NumericField;
import org.dssm.core.model.ScoringRule;
import org.dssm.core.model.Signal;
import org.dssm.core.search.Scoring;

/**
 * One hit's merit, with what it takes to explain it.
 *
 * @param hit null if the merit doesn't come from signals
 */
record Merit(float total, String origin, Signal.Hit hit, double[] numbers) {
  static Merit fixed(float total, String origin) {
    return new Merit(total, origin, null, null);
  }

  Explanation explain(Scoring scoring, Explanation bm25) {
    Curve curve = scoring.curve();
    Explanation merit =
        hit == null
            ? Explanation.match(total, origin)
            : Explanation.match(total, origin + ", sum of:", parts(scoring.rule()));
    Explanation factor =
        Explanation.match(
            (float) Math.exp(curve.weight() * total),
            "dssm model " + scoring.vectors().model() + ": exp(weight * merit), from:",
            Explanation.match(curve.weight(), "weight"),
            merit);
    return Explanation.match(
        curve.score(bm25.getValue().floatValue(), total),
        "text score: scale * (bm25 * factor) ^ (1 / gamma), from:",
        bm25,
        factor,
        Explanation.match((float) curve.gamma(), "gamma"),
        Explanation.match((float) curve.scale(), "scale"));
  }

  private List<Explanation> parts(ScoringRule rule) {
    List<Explanation> parts = new ArrayList<>();
    for (ScoringRule.Term term : rule.terms()) {
      Signal signal = term.signal();
      addPart(parts, term.coefficient(), -signal.least, signal.label(), term.value(hit));
    }
    for (int i = 0; i < numbers.length; i++) {
      NumericField field = rule.numeric().get(i);
      addPart(parts, field.coefficient(), 0, "field " + field.name(), field.signal(numbers[i]));
    }
    return parts;
  }

  private static void addPart(
      List<Explanation> parts, float coefficient, int shift, String name, float signal) {
    if (coefficient > 0) {
      String term = shift == 0 ? name : "(" + shift + " + " + name + ")";
      String formula = coefficient + " * " + term + ", from:";
      float part = coefficient * (shift + signal);
      parts.add(Explanation.match(part, formula, Explanation.match(signal, name)));
    }
  }
}
