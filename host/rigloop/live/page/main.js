import { connect } from "./bench.js";
import { startDrawing } from "./drawing.js";
import { startExperiments } from "./experiments.js";
import { startHand } from "./hand.js";
import { startJournal } from "./journal.js";
import { startKnobs } from "./knobs.js";
import { startResponse } from "./response.js";
import { startScope } from "./scope.js";
import { startStatus } from "./status.js";

startStatus();
startScope();
startDrawing();
startKnobs();
startResponse();
startHand();
startExperiments();
startJournal();
connect();
