package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.util.Bits;
import org.dssm.lucene.SegmentAccess;
import org.opensearch.common.lucene.Lucene;
import org.opensearch.common.lucene.index.SequentialStoredFieldsLeafReader;
import org.opensearch.index.fieldvisitor.FieldsVisitor;

/** Reads segments as the engine writes and wraps them. */
enum EngineSegments implements SegmentAccess {
  ACCESS;

  @Override
  public SegmentReader unwrap(LeafReader visible) {
    return Lucene.segmentReader(visible);
  }

  @Override
  public Bits asBits(ScorerSupplier matches, int documents) throws IOException {
    return Lucene.asSequentialAccessBits(documents, matches);
  }

  @Override
  public StoredFields inOrder(LeafReader segment) throws IOException {
    return segment instanceof SequentialStoredFieldsLeafReader sequential
        ? sequential.getSequentialStoredFieldsReader()
        : segment.storedFields();
  }

  @Override
  public List<String> text(StoredFields sources, int doc, List<String> fields) throws IOException {
    StoredText stored = new StoredText(fields);
    sources.document(doc, stored);
    return stored.texts();
  }

  @Override
  public String id(StoredFields stored, int doc) throws IOException {
    FieldsVisitor visitor = new FieldsVisitor(false);
    stored.document(doc, visitor);
    return visitor.id();
  }
}
