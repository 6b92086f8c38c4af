package org.dssm.adapter;

import java.util.List;
import java.util.function.Supplier;
import org.apache.lucene.index.LeafReaderContext;
import org.dssm.core.deployment.Deployment;
import org.dssm.core.deployment.IndexId;
import org.dssm.core.node.NodeServices;
import org.dssm.core.search.Enrolment;
import org.elasticsearch.common.document.DocumentField;
import org.elasticsearch.search.fetch.FetchContext;
import org.elasticsearch.search.fetch.FetchSubPhase;
import org.elasticsearch.search.fetch.FetchSubPhaseProcessor;

/**
 * Gives each hit of an experiment an empty field, which no response shows. A hit that has left its
 * shard with no field can't be given one, and the coordinator must name its arm.
 */
record RoomForArm(Supplier<NodeServices> node) implements FetchSubPhase {
  @Override
  public FetchSubPhaseProcessor getProcessor(FetchContext context) {
    IndexId index = EngineCluster.idOf(context.getSearchExecutionContext().index());
    List<Deployment> deployments = node.get().deployments().of(index);
    if (deployments.stream().allMatch(one -> one.options().experiment() == null)) {
      return null;
    }
    return new Bases.OfHitProcessor() {
      @Override
      public void setNextReader(LeafReaderContext segment) {}

      @Override
      public void process(HitContext hit) {
        Dialect.addField(hit.hit(), new DocumentField(Enrolment.HIT_FIELD, List.of()));
      }
    };
  }
}
