package org.dssm.adapter;

import java.io.IOException;
import org.elasticsearch.TransportVersion;
import org.elasticsearch.common.io.stream.StreamInput;
import org.elasticsearch.search.SearchExtBuilder;
import org.elasticsearch.search.fetch.FetchSubPhaseProcessor;
import org.elasticsearch.search.fetch.StoredFieldsSpec;
import org.elasticsearch.search.rescore.RescorerBuilder;

/**
 * The classes that the shared ones extend. They go to nodes of any version, since the plugin
 * compares its own format.
 */
final class Bases {
  private Bases() {}

  abstract static class OfQuery<T extends OfQuery<T>> extends VersionedQuery<T> {
    OfQuery() {}

    OfQuery(StreamInput in) throws IOException {
      super(in);
    }

    @Override
    public TransportVersion getMinimalSupportedVersion() {
      return TransportVersion.zero();
    }
  }

  abstract static class OfRescorer<T extends OfRescorer<T>> extends RescorerBuilder<T> {
    OfRescorer() {}

    OfRescorer(StreamInput in) throws IOException {
      super(in);
    }

    @Override
    public TransportVersion getMinimalSupportedVersion() {
      return TransportVersion.zero();
    }
  }

  abstract static class OfExt extends SearchExtBuilder {
    @Override
    public TransportVersion getMinimalSupportedVersion() {
      return TransportVersion.zero();
    }
  }

  abstract static class OfHitProcessor implements FetchSubPhaseProcessor {
    @Override
    public StoredFieldsSpec storedFieldsSpec() {
      return StoredFieldsSpec.NO_REQUIREMENTS;
    }
  }
}
