package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.util.Bits;

/** The ways of reading a segment that depend on the engine. */
public interface SegmentAccess {
  /** The segment itself, under any wrapper that security or the engine has put around it. */
  SegmentReader unwrap(LeafReader visible);

  /** A reader of sources that is fast for neighbouring documents, and slow for scattered ones. */
  StoredFields inOrder(LeafReader segment) throws IOException;

  /** The text of each of these fields. A nested document has none. */
  List<String> text(StoredFields sources, int doc, List<String> fields) throws IOException;

  /** A document's id, or null if it has none. */
  String id(StoredFields stored, int doc) throws IOException;

  /** Which documents match, to be asked in order. None do, if {@code matches} is null. */
  Bits asBits(ScorerSupplier matches, int documents) throws IOException;
}
