package org.dssm.adapter;

import org.opensearch.action.ActionRequest;
import org.opensearch.action.ActionType;
import org.opensearch.core.action.ActionListener;
import org.opensearch.core.action.ActionResponse;

/** The node's client, whose own class is in another package in each major version. */
public interface Actions {
  <In extends ActionRequest, Out extends ActionResponse> void execute(
      ActionType<Out> action, In request, ActionListener<Out> listener);
}
