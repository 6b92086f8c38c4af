package org.dssm.adapter;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.search.Query;
import org.dssm.core.Json;
import org.dssm.lucene.OutdatedDocuments;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.index.query.QueryShardContext;

/** {@code dssm_outdated}: the query that matches {@link OutdatedDocuments}. */
final class OutdatedQuery extends Bases.OfQuery<OutdatedQuery> {
  static final String NAME = OutdatedDocuments.NAME;

  private final OutdatedDocuments.Tower tower;

  OutdatedQuery(XContentParser parser) throws IOException {
    tower = OutdatedDocuments.Tower.parse(new Json(NAME, parser.map()));
  }

  OutdatedQuery(StreamInput in) throws IOException {
    super(in);
    tower =
        new OutdatedDocuments.Tower(in.readString(), in.readVInt(), List.of(in.readStringArray()));
  }

  @Override
  protected void doWriteTo(StreamOutput out) throws IOException {
    out.writeString(tower.field());
    out.writeVInt(tower.dimensions());
    out.writeStringCollection(tower.sourceFields());
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder
        .startObject(NAME)
        .field("field", tower.field())
        .field("dimensions", tower.dimensions())
        .field("source_fields", tower.sourceFields())
        .endObject();
  }

  @Override
  Query onShard(QueryShardContext context) {
    return OutdatedDocuments.query(tower, EngineSegments.ACCESS);
  }

  @Override
  protected boolean doEquals(OutdatedQuery other) {
    return tower.equals(other.tower);
  }

  @Override
  protected int doHashCode() {
    return tower.hashCode();
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
