package org.dssm.adapter;

import java.io.IOException;
import java.util.Base64;
import java.util.List;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.LeafReaderContext;
import org.dssm.lucene.FieldSecurity;
import org.dssm.lucene.VectorField;
import org.opensearch.search.fetch.FetchSubPhase;

/**
 * Gives the vectors that the shard made to a search that names their fields, if its user may see
 * the whole document.
 */
final class ShowVectors extends Bases.OfHitProcessor {
  private final List<String> fields;
  private LeafReader visible;
  private boolean showsAll;

  ShowVectors(List<String> fields) {
    this.fields = fields;
  }

  @Override
  public void setNextReader(LeafReaderContext segment) throws IOException {
    visible = segment.reader();
    showsAll = FieldSecurity.showsAll(visible, EngineSegments.ACCESS.unwrap(visible));
  }

  @Override
  public void process(FetchSubPhase.HitContext hit) throws IOException {
    for (String field : fields) {
      var fetched = hit.hit().getFields().get(field);
      if (showsAll && fetched != null) {
        byte[] vector = VectorField.madeOnShard(visible, field, hit.docId());
        if (vector != null) {
          fetched.getValues().replaceAll(empty -> Base64.getEncoder().encodeToString(vector));
        }
      }
    }
  }
}
