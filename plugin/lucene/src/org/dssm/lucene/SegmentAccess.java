package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.util.Bits;
import org.dssm.core.model.DocumentText;

/** The ways of reading a segment that depend on the engine. */
public interface SegmentAccess {
  /** The segment itself, under any wrapper that security or the engine has put around it. */
  SegmentReader unwrap(LeafReader visible);

  /** A reader of sources that is fast for neighbouring documents, and slow for scattered ones. */
  StoredFields inOrder(LeafReader segment) throws IOException;

  /** A document's id, and the text of each of these fields. A nested document has no text. */
  DocumentText text(StoredFields sources, int doc, List<String> fields) throws IOException;

  /** Which documents match, to be asked in order. None do, if {@code matches} is null. */
  Bits asBits(ScorerSupplier matches, int documents) throws IOException;
}
