package org.dssm.lucene;

import org.apache.lucene.search.Scorable;

/** Only in Lucene 9 can a collector ask which document is being scored. */
abstract class VersionedScorable extends Scorable {
  int doc = -1;

  @Override
  public int docID() {
    return doc;
  }
}
