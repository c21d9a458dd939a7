"""What evaluation, rebalancing and fairness all measure with: intervals, trees and group rates."""
