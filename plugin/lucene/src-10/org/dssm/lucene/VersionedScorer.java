package org.dssm.lucene;

import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/** Only in Lucene 9 does a scorer know its weight. */
abstract class VersionedScorer extends Scorer {
  VersionedScorer(Weight weight) {}
}
