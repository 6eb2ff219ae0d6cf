// What every page knows: the answer of `GET /broker`, and besides
//   mayWrite  whether the token allows changes
//   stale     whether the broker has stopped answering
//   report    shows what an action did

import { createContext, useContext } from "./dom.js";

export const BrokerContext = createContext();

export function useBroker() {
  return useContext(BrokerContext);
}
